"""What a sample says of its features: draws of the set that is needed, and a test of each alone."""

import itertools
import math

import numpy as np
from scipy.special import chdtrc

from statesearch.analysis.relevance.noise import Noise, Problem, basis
from statesearch.analysis.relevance.terms import Shapes, Term
from statesearch.analysis.relevance.walk import Model, walk
from statesearch.arrays import Floats, Ints, Mask
from statesearch.data.dataset import Dataset
from statesearch.errors import DataError
from statesearch.machine.cores import fixed_pieces, share
from statesearch.machine.deadline import seconds_left

_N_TERMS = 640  # That the walk chooses among, unless the pilot is large or the table tall.
_MOST_CELLS = 16_000_000  # Of those terms.
_MOST_ROUNDS = 5
_PILOT_SWEEPS = 24
_N_CHAINS = 4
_SWEEPS = 120  # Of a chain, between two looks at the error.
_MOST_LOOKS = 8
_MOST_CYCLES = 1e10
_GOOD_ERROR = 0.07
_LEAST_SCALE = 60.0  # A lower g would let the walk explain noise by many unseen effects.
_ALIKE = 0.3  # The correlation with a needed feature that makes another weak.
_CAUTION = 7.0  # In log odds.
_TERM_COST = 10.0  # About the chi-square that a term must gain to enter.


class Posterior:
    """Rounds of a scan of all terms, and a short walk among the best, which gives the next pilot.

    The noise is judged from the pilot's residuals. None of this depends on the seed.

    Attributes:
        features: The features that the walk chooses among, ascending.
    """

    def __init__(self, data: Dataset, free: Ints, required: Ints) -> None:
        self._data, self._n_free, self._required = data, len(free), required
        self._noise, ones = Noise(data), np.ones((1, data.n_rows))
        target = self._noise.problem(ones, ones[:0]).unexplained
        self.shapes = shapes = Shapes(data, free, required, target)
        self._is_given = np.isin(shapes.owners, required)
        self._covariates = np.vstack([ones, shapes.values[self._is_given & shapes.is_plain]])
        self._pilot: list[Term] = []
        self._sure: Ints = free[:0]
        if self._is_given.all():
            raise DataError(f"{data.name} has no feature that varies, so there is none to judge")

    def settle(self) -> None:
        """Go through rounds until the pilot has stopped growing, or the time is up."""
        random = np.random.default_rng(0)
        self._refit()
        for at in range(_MOST_ROUNDS):
            if not seconds_left():
                break
            visited = walk(self._model, self._slots(len(self._pilot)), _PILOT_SWEEPS, random)
            visited = visited[len(visited) // 3 :]
            self._sure = self.features[self._held(visited).mean(axis=0) > 0.95]
            # The state that is most like the others. An empty slot finds the appended 0.
            shares = np.bincount(visited[visited >= 0], minlength=len(self._terms)) / len(visited)
            shares -= 0.5 if self._data.classes else 0.3  # A logistic fit flatters its own terms.
            typical = visited[np.argmax(np.append(shares, 0)[visited].sum(axis=1))]
            pilot = [self._terms[term] for term in typical[typical >= 0]]
            n_new = len(self._features_of(pilot) - self._features_of(self._pilot))
            if not pilot or not seconds_left():
                break
            self._pilot = pilot
            self._refit()
            if at and n_new <= 1 + len(pilot) // 4:
                break

    def draws(self, seed: int) -> tuple[Mask, float]:
        """Draws by `features` of whether each is needed, and the largest standard error of a mean.

        The chains go on while they disagree. Half of them start from the pilot, and half empty.
        """
        randoms = np.random.default_rng(seed).spawn(_N_CHAINS)
        chains = [self._slots(at % 2 * len(self._pilot))[None] for at in range(_N_CHAINS)]
        n_slots, n_terms = chains[0].size, len(self._terms)
        n_outputs = len(self._model.gram) - n_terms
        cycles = _N_CHAINS * n_slots * n_terms * (20 + n_slots / 8 + n_outputs)
        n_sweeps = int(np.clip(_MOST_CYCLES // cycles, _SWEEPS // 4, _SWEEPS))

        def go_on(at: int) -> Ints:
            return np.vstack([chains[at], walk(self._model, chains[at][-1], n_sweeps, randoms[at])])

        for look in range(1, _MOST_LOOKS + 1):
            chains = share(go_on, range(_N_CHAINS))
            length = min(map(len, chains))
            held = np.array([self._held(chain[length // 6 : length]) for chain in chains])
            error = float(held.mean(axis=1).std(axis=0, ddof=1).max()) / math.sqrt(_N_CHAINS)
            is_spent = look * n_sweeps * cycles >= _MOST_CYCLES or not seconds_left()
            if error <= _GOOD_ERROR or is_spent:
                break
        return np.concatenate(held), error if length > n_sweeps else 1.0

    def p_values(self) -> Floats:
        """For each feature, the chance that noise would give any shape or pair as much evidence.

        Only the required features are given. Bonferroni's correction is weighted by the prior.
        """
        shapes, p_values = self.shapes, np.ones(self._data.n_features)
        bends = [term for term in self._pilot if self._is_given[list(term)].all()]
        curves = shapes.values[self._is_given & ~shapes.is_plain][: self._data.n_rows // 4]
        covariates = np.vstack([self._covariates, curves, shapes.columns(bends)])
        problem = self._noise.problem(covariates, covariates[:0])
        ranked = self._ranked(problem, [])
        best = ranked[np.unique(shapes.owners[ranked], return_index=True)[1]]
        pairs = next(shapes.products(problem.unexplained, [], ranked))[: _N_TERMS // 2]
        terms = [*((shape,) for shape in best.tolist()), *pairs]
        df = max(self._data.n_rows - len(problem.fixed), 1)

        proxied = problem.prepared(
            shapes.values[shapes.is_plain & np.isin(shapes.owners, self._sure)]
        )

        def chances(some: slice) -> Floats:
            columns = problem.prepared(shapes.columns(terms[some]))
            inflation = problem.inflation(columns, terms[some], problem.outputs, shapes.strata)
            squares = ((columns @ problem.outputs.T) ** 2).sum(axis=1) * df / self._data.n_rows
            own = chdtrc(len(problem.outputs), squares / inflation.clip(1))
            # A feature also tells what a needed one does, if it is much like it.
            alike = (columns @ proxied.T) ** 2
            squares = alike * (alike > _ALIKE**2) / (columns**2 @ proxied.T**2).clip(1 / df)
            squares = squares.max(axis=1, initial=0) * [len(term) == 1 for term in terms[some]]
            return np.asarray(np.minimum(own, chdtrc(1, squares) * max(len(proxied), 1)))

        found = np.concatenate(share(chances, self._pieces(len(terms))))
        for term, chance in zip(terms, found, strict=True):
            n_tests = 2 * math.prod(self._n_free / shapes.odds[shape] for shape in term)
            for feature in shapes.features(term):
                p_values[feature] = min(p_values[feature], chance * n_tests)
        return p_values

    def _refit(self) -> None:
        """Choose the terms, and make the walk's model of them, near the pilot's fit."""
        shapes, pilot, n_rows = self.shapes, self._pilot, self._data.n_rows
        n_in = len(self._features_of(pilot))
        problem = self._noise.problem(self._covariates, shapes.columns(pilot), n_in)
        ranked = self._ranked(problem, pilot)
        room = max(min(_N_TERMS, _MOST_CELLS // n_rows), 4 * len(pilot))
        terms = [*dict.fromkeys(shapes.variants([term for term in pilot if len(term) > 1]))]
        terms = [*pilot, *terms[: room // 3]]
        for order, found in enumerate(shapes.products(problem.unexplained, pilot, ranked), 1):
            terms += found[: room // (12 * order)]
        terms += [(shape,) for shape in ranked[:room].tolist()]
        self._terms = terms = list(dict.fromkeys(terms))[:room]
        columns = np.concatenate([np.empty((len(terms), n_rows)), problem.outputs])
        singles = problem.prepared(shapes.columns([term for term in pilot if len(term) == 1]))
        span = basis(np.vstack([problem.fixed, singles]))
        additive = problem.outputs - problem.outputs @ span.T @ span

        def prepare(some: slice) -> Floats:
            columns[some] = problem.prepared(shapes.columns(terms[some]))
            return problem.inflation(columns[some], terms[some], additive, shapes.strata)

        inflation = np.concatenate(share(prepare, self._pieces(len(terms))))
        parts = fixed_pieces(len(columns), columns.size * len(columns) / 8, 64)
        gram = np.vstack(share(lambda some: columns[some] @ columns.T, parts))
        # Where the pilot leaves less noise than there must be, the rest is added.
        gram[len(terms) :, len(terms) :] += np.diag(n_rows - (problem.residuals**2).sum(axis=1))
        self._set_model(problem, gram, inflation)

    def _set_model(self, problem: Problem, gram: Floats, inflation: Floats) -> None:
        """Give the chosen terms their prior."""
        shapes, pilot, terms = self.shapes, self._pilot, self._terms
        n_in, (n_outputs, n_rows) = len(self._features_of(pilot)), problem.outputs.shape
        self.features = np.array(sorted(self._features_of(terms)), np.intp)
        numbers = {feature: at for at, feature in enumerate(self.features.tolist(), 1)}
        owned = [[numbers[at] for at in shapes.features(term) if at in numbers] for term in terms]
        owners = np.array([*itertools.zip_longest(*owned, [0], fillvalue=0)]).T[:-1].copy()
        # The share of needed features, among p, has a beta prior with parameters 1 and p/7, but
        # the odds of one more stay low, or among few features any would be likely.
        counts = np.arange(len(self.features) + 1)
        entry = np.log((counts + 1) / (self._n_free * 1.15 - counts)).clip(max=np.log(0.1))
        log_odds = shapes.log_odds(terms, n_in)
        # Curves and products are never fitted exactly, and other features can mimic what is left.
        # So the more of the pilot they are, the more a feature must show. A product pays less.
        sure = [term for term in pilot if self._features_of([term]) <= set(self._sure)]
        n_bent = sum(len(term) > 1 or not shapes.is_plain[term[0]] for term in sure)
        caution = _CAUTION * max(n_bent / (len(sure) + 2) - 0.3, 0)
        entry -= caution
        log_odds += caution / 2 * (np.count_nonzero(owners, axis=1) > 1)
        scales = np.geomspace(_LEAST_SCALE / math.sqrt(n_outputs), 1e8, 40)
        # Weights blur the evidence for all terms alike. A term whose evidence is inflated beyond
        # that must clear a hurdle that is so many times as high.
        usual = float(np.mean(problem.weights**2))
        n_new = np.count_nonzero(owners, axis=1).clip(1)
        hurdle = n_outputs / 2 * math.log(scales[0]) - log_odds - n_new * entry[n_in]
        log_odds -= (inflation / usual - 1).clip(0) * hurdle
        log_odds[gram.diagonal()[: len(terms)] == 0] = -np.inf  # The covariates hold these.
        df = max(n_rows - len(problem.fixed), 0) / usual
        self._model = Model(gram, df, log_odds, owners, np.r_[0, np.cumsum(entry[:-1])], scales)

    def _ranked(self, problem: Problem, terms: list[Term]) -> Ints:
        """The shapes by what they would gain: added to these terms, or in place of one of them."""
        pilot = problem.prepared(self.shapes.columns(terms))
        inverse = np.linalg.pinv(pilot @ pilot.T, hermitian=True)
        # Row i of `apart` is what term i holds and the others do not.
        apart = inverse @ pilot / np.sqrt(inverse.diagonal().clip(1e-300))[:, None]
        span = basis(np.vstack([problem.fixed, pilot]))
        effects = apart @ problem.outputs.T
        worth = (effects**2).sum(axis=1, keepdims=True)
        against = np.vstack([span, apart, problem.residuals]).astype(np.float32)

        def gains(some: slice) -> Floats:
            columns = problem.whiten(self.shapes.values[some])
            products = against @ columns.T
            inside, shared, cross = np.split(products, [len(span), len(span) + len(apart)])
            lengths = np.einsum("ij,ij->i", columns, columns)
            left = (lengths - (inside**2).sum(axis=0)).clip(1e-4 * lengths + 1e-20)
            added = (cross**2).sum(axis=0)
            swapped = (added + shared * (2 * effects @ cross + shared * worth)) / (left + shared**2)
            # Not all the loss counts, so that a strong term's substitutes come too.
            swapped -= 0.7 * (worth - _TERM_COST).clip(0)
            return np.asarray(np.maximum(added / left, swapped.max(axis=0, initial=0)))

        values = self.shapes.values
        parts = fixed_pieces(len(values), values.size * (10 + len(against) / 8))
        scores = np.concatenate(share(gains, parts)) / 2 + np.log(self.shapes.odds)
        return np.argsort(-scores, kind="stable")

    def _held(self, visited: Ints) -> Mask:
        """For each state, which of the `features` it holds."""
        owners = np.pad(self._model.owners, ((0, 1), (0, 0)))[visited].reshape(len(visited), -1)
        held = np.zeros((len(visited), len(self.features) + 1), bool)
        np.put_along_axis(held, owners, True, axis=1)
        return held[:, 1:]

    def _features_of(self, terms: list[Term]) -> set[int]:
        return set().union(*map(self.shapes.features, terms)).difference(self._required.tolist())

    def _slots(self, n_filled: int) -> Ints:
        """With room to grow. The pilot's terms are the first."""
        most = max(min(len(self._terms), self._data.n_rows // 2), len(self._pilot))
        slots = np.arange(min(2 * len(self._pilot) + 24, most))
        return np.where(slots < n_filled, slots, -1)

    def _pieces(self, n_columns: int) -> list[slice]:
        return fixed_pieces(n_columns, 200.0 * n_columns * self._data.n_rows)
