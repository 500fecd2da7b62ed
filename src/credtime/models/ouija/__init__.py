"""Ouija: marker genes that switch or peak (Campbell 2017, chapter 3)."""
