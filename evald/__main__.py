"""`python -m evald`."""

from evald.command_line.main import main

main()
