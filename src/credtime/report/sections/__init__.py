"""The text, figures and tables of each part of the page."""
