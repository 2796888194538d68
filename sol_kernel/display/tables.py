class Comparison:
    pass
