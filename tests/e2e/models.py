"""The hub's models that the end-to-end tests use. `make models` runs this, to fetch them."""

TEXT, PICTURES = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"

if __name__ == "__main__":
    import os

    from fpin_core.base.offline import SWITCHES
    from fpin_core.config.groups import DataSettings
    from fpin_core.data.encoding.hub import locate

    os.environ.update(SWITCHES)
    from huggingface_hub import hf_hub_download

    print(locate(DataSettings(encoder=TEXT)))
    # By name, as some mirrors of the hub serve this model's files but cannot list them.
    for file in ("config.json", "preprocessor_config.json", "model.safetensors"):
        print(hf_hub_download(PICTURES, file))
