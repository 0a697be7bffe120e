"""Whether runs leave a saddle, and where its stable manifold lies."""
