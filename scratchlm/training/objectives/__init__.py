"""What training minimises: from a batch's log-probabilities to a loss and its gradient."""
