"""How scikit-learn sees a model."""
