"""Filling an empty cache with vectors, beside a plain `transformers` loop and two other engines."""

import os
import shutil
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import torch
import transformers
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.peers import peers_of
from fpin_cli.output import print_rows
from fpin_core.base.machine import cores
from fpin_core.config.settings import Settings
from fpin_core.data.agreement import agree
from fpin_core.data.sources import open_store

TEXT, PICTURES = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
MOST_PICTURES, BATCH = 3000, 32

Loop = Callable[[Sequence[str], str], np.ndarray]


def main(args: Namespace) -> None:
    transformers.logging.disable_progress_bar()
    os.environ["FPIN_CACHE"] = str(Path("cache").absolute())
    rows = []
    if args.texts:
        items, labels = pl.read_csv(args.texts).get_columns()[:2]
        settings = {"encoder": TEXT, "text-columns": "item", "device": args.device}
        loops = {"plain loop": _plain_texts, **(peers_of(TEXT) if args.device == "cpu" else {})}
        rows += _race("text", items.to_list(), labels.to_list(), loops, settings)
    if args.pictures:
        files = sorted(args.pictures.glob("*/*"))
        files = [files[n] for n in np.random.default_rng(0).permutation(len(files))[:MOST_PICTURES]]
        settings = {"encoder": PICTURES, "picture-column": "item", "device": args.device}
        labels = [file.parent.name for file in files]
        loops = {"plain loop": _plain_pictures}
        rows += _race("pictures", list(map(str, files)), labels, loops, settings)
    if rows:
        print_rows(["", "way", "a second", "speed-up", "accuracy, %"], rows)
    else:
        print("Skipped: give --texts or --pictures.")


def _race(
    kind: str, items: list[str], labels: list[str], loops: dict[str, Loop], values: dict[str, str]
) -> list[list[object]]:
    """Each time includes loading the model. The first call pays for the imports."""
    pl.DataFrame({"item": items, "label": labels}).write_csv("table.csv")
    torch.set_num_threads(cores())
    rows, slow = [], 0.0
    for way, loop in loops.items():
        loop(items[:2], values["device"])
        began = time.perf_counter()
        vectors = loop(items, values["device"])
        took = time.perf_counter() - began
        slow = slow or took
        rows.append([kind, way, len(items) / took, slow / took, _accuracy(vectors, labels)])
    import_module("sentence_transformers")
    for precision in ("auto", "float32"):
        shutil.rmtree("cache", ignore_errors=True)
        settings = Settings.parse({**values, "encoder-precision": precision})
        began = time.perf_counter()
        store = open_store(str(Path("table.csv").absolute()), settings)
        took = time.perf_counter() - began
        samples = store.everything(agree([store.manifest]))
        vectors = samples.read(np.argsort(samples.rows))
        speeds = len(items) / took, slow / took
        rows.append([kind, f"fpin, {precision}", *speeds, _accuracy(vectors, labels)])
    return rows


def _accuracy(vectors: np.ndarray, labels: list[str]) -> float:
    head = make_pipeline(StandardScaler(), LogisticRegression(C=0.03, max_iter=300))
    return 100 * float(cross_val_score(head, vectors, labels, cv=5).mean())


@torch.inference_mode()
def _plain_texts(texts: Sequence[str], device: str) -> np.ndarray:
    tokenizer = transformers.AutoTokenizer.from_pretrained(TEXT)
    model, vectors = transformers.AutoModel.from_pretrained(TEXT).to(device), []
    for start in range(0, len(texts), BATCH):
        batch = texts[start : start + BATCH]
        tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt").to(device)
        states, mask = model(**tokens).last_hidden_state, tokens["attention_mask"][..., None]
        vectors.append((states * mask).sum(1) / mask.sum(1))
    return torch.cat(vectors).cpu().numpy()


@torch.inference_mode()
def _plain_pictures(files: Sequence[str], device: str) -> np.ndarray:
    prepare = transformers.AutoImageProcessor.from_pretrained(PICTURES)
    model, vectors = transformers.AutoModel.from_pretrained(PICTURES).to(device), []
    for start in range(0, len(files), BATCH):
        batch = [Image.open(file).convert("RGB") for file in files[start : start + BATCH]]
        pixels = prepare(batch, return_tensors="pt").to(device)
        vectors.append(model(**pixels).last_hidden_state[:, 0])
    return torch.cat(vectors).cpu().numpy()
