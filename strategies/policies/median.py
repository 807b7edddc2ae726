"""The median (Yin et al., 2018), as Flower's FedMedian takes it, of winners drawn at random."""

from strategies.policies.fedavg import FedAvg
from strategies.round.aggregators import Median


class FedMedian(FedAvg):
    aggregator = Median()
