"""The training benchmark: small neural networks, trained on minibatches to a target loss."""
