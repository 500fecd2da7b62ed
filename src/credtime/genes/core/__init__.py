"""The regression that all gene tests share."""
