"""Filling an empty cache with vectors, beside a plain float32 `transformers` loop."""

import os
import shutil
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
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
        rows += _race("text", items.to_list(), labels.to_list(), _plain_texts, settings)
    if args.pictures:
        files = sorted(args.pictures.glob("*/*"))
        files = [files[n] for n in np.random.default_rng(0).permutation(len(files))[:MOST_PICTURES]]
        settings = {"encoder": PICTURES, "picture-column": "item", "device": args.device}
        labels = [file.parent.name for file in files]
        rows += _race("pictures", list(map(str, files)), labels, _plain_pictures, settings)
    if rows:
        print_rows(["", "way", "a second", "speed-up", "accuracy, %"], rows)
    else:
        print("Skipped: give --texts or --pictures.")


def _race(
    kind: str, items: list[str], labels: list[str], plain: Loop, values: dict[str, str]
) -> list[list[object]]:
    """Each time includes loading the model. The first call pays for the imports."""
    pl.DataFrame({"item": items, "label": labels}).write_csv("table.csv")
    torch.set_num_threads(cores())
    plain(items[:2], values["device"])
    began = time.perf_counter()
    vectors = plain(items, values["device"])
    slow = time.perf_counter() - began
    rows = [[kind, "plain loop", len(items) / slow, 1.0, _accuracy(vectors, labels)]]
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
