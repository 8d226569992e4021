"""RE2's regular expressions as automata, whose tables the model walks."""
