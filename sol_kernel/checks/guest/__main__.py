"""`python -m sol_guest` runs the acceptance tests."""

from .acceptance import main

main()
