"""Which model gets a task: the operator's rules, and a policy learned from outcomes."""
