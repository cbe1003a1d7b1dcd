"""`pomg study salm`: the comparison with SALM (Koley, arXiv 2505.09081)."""

from pomg.studies.salm.study import SalmStudy

__all__ = ["SalmStudy"]
