"""The vectorizer: from values at the lanes of a register tile to wide loads, shuffles and stores."""
