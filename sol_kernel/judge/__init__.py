"""Works out how far a change can be believed, from two trees and a spec. Start with `judging.py`."""
