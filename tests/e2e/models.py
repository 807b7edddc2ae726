"""The hub's models that the end-to-end tests use. `make models` runs this, to fetch them."""

TEXT, PICTURES = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"

if __name__ == "__main__":
    import os

    from fpin.base.offline import SWITCHES
    from fpin.data.encoding.hub import locate

    os.environ.update(SWITCHES)
    for name in (TEXT, PICTURES):
        print(name, locate(name, "")[1])
