"""``python -m credtime``."""

from credtime.cli import main

if __name__ == "__main__":
    main()
