"""Pure judgement: from a change and the results of checks to findings, and from those to a packet."""
