"""One model a file: arrays in, arrays out."""
