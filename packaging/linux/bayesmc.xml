<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-bayesmc">
    <comment>BayesMC project</comment>
    <sub-class-of type="text/plain"/>
    <icon name="bayesmc"/>
    <glob pattern="*.bmc"/>
  </mime-type>
</mime-info>
