import shlex
from pathlib import Path

from processes import flower_simulation, shell
from support import PROJECT, books, run


def test_flower_and_the_local_engine_give_the_same_winners_payments_and_model():
    market = {"clients": 40, "winners": 8, "samples_per_client": 0, "seed": 3}
    run("local", **market, rounds=5)
    run("plus-local", **market, rounds=5, policy="fpin-plus")
    flower_run = f"flwr run {shlex.quote(str(PROJECT))} --stream --run-config"
    out = Path("flower").absolute()
    with flower_simulation() as env:
        shell(f"""{flower_run} 'seed=3 rounds=3 out="{out}"'""", env)
        shell(f"""{flower_run} 'resume=true rounds=5 out="{out}"'""", env)
        shell(
            "fpin run --link local --out plus --set seed=3 --set rounds=5 --set policy=fpin-plus",
            env,
        )
        refusal = shell(
            "fpin run --link local --out bad --set samples-per-client=999", env, status=2
        )
        assert "need more than the 1348 training samples" in refusal
        assert "Traceback" not in refusal
        assert "absolute path" in shell(f"""{flower_run} 'dataset="my-data"'""", env)
    assert books("flower") == books("local")
    assert books("plus") == books("plus-local")
    assert (out / "model.pt").read_bytes() == Path("local/model.pt").read_bytes()
    assert (out / "report.html").exists()
