"""Selection of the model, likelihood and preprocessing by their loss on validation cells."""
