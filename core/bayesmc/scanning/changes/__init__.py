"""The change between two epochs: displacements along the normal at core points, and their uncertainty."""
