"""Control, registrations and calibrations: their sections, their compiling, and access to them without a run."""
