"""`python -m shiftwatch`."""

from shiftwatch.cli.main import main

if __name__ == "__main__":
    main(prog_name="shiftwatch")
