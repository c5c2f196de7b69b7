"""Poses and scanner terms from targets that several scans, or a scan and control points, have in common."""
