"""What writes the code. `protocol.py` says what each kind owes the lifecycle."""
