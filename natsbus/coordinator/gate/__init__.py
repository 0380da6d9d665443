"""The gate: who may do what, and all that a handler can reach once its request is admitted."""
