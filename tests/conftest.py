from hypothesis import HealthCheck, settings

collect_ignore = ["transforms/test_embeddings.py"]  # it needs PyTorch: `make test-embeddings`

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
