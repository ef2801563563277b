#include "interpreter/loop.h"

#include <cmath>

#include "interpreter/draws.h"

namespace gap_edge {
namespace {

// A backward pass costs about two forward passes.
constexpr double kLearningCost = 3;

Tensor scalar(double value) { return Tensor::of<float>(DType::float32, {}, {float(value)}); }

template <class Value>
Tensor vector_of(DType dtype, const std::vector<Value>& values) {
    return Tensor::of(dtype, {static_cast<int64_t>(values.size())}, values);
}

}  // namespace

State initial_state(const std::vector<double>& prior, const Labels& check_labels, bool has_previous,
                    const Labels& labels) {
    State state;
    const auto tell = [&](const char* name, bool value) {
        state.tensors[name] = Tensor::of<uint8_t>(DType::boolean, {}, {value});
        return value;
    };
    tell("has_previous", has_previous);
    if (tell("has_prior", !prior.empty())) {
        const double total = std::accumulate(prior.begin(), prior.end(), 0.0);
        std::vector<float> shares(prior.size());
        for (size_t at = 0; at < prior.size(); at++) shares[at] = prior[at] / total;
        state.tensors["given_prior"] = vector_of(DType::float32, shares);
    }
    if (tell("has_check", !check_labels.empty())) {
        state.tensors["check_labels"] = vector_of(DType::int64, check_labels);
    }
    if (tell("has_labels",
             !labels.empty() && *std::max_element(labels.begin(), labels.end()) >= 0)) {
        state.tensors["given_labels"] = vector_of(DType::int64, labels);
    }
    return state;
}

Loop::Loop(Engine& engine, const Method& method, Task task, State& state)
    : engine_(engine), method_(method), task_(std::move(task)), state_(state) {
    const size_t batch_size = task_.batch_size;
    for (const Block& block : method.blocks) {
        const size_t rounds = block.rounds ? block.rounds : task_.epochs;
        for (size_t round = 0; round < rounds; round++) {
            for (const Stage& stage : block.stages) {
                const size_t count = photos(stage).count;
                size_t steps = 1, size = 1;
                if (stage.kind == Stage::sweep) {
                    size = batch_size;
                    steps = (count + size - 1) / size;
                } else if (stage.kind == Stage::epoch) {
                    size = std::min(stage.step_size ? stage.step_size : batch_size, count);
                    steps = std::max(count / size, stage.min_steps);
                }
                const double step_cost = size * (stage.kind == Stage::epoch ? kLearningCost : 1);
                visits_.push_back({&stage, steps, size, round, rounds, cost_, step_cost});
                cost_ += steps * step_cost;
            }
        }
    }
}

void Loop::advance() {
    const Stage& stage = *visit().stage;
    if (!visit().steps || (state_.step == 0 && !stage.when.empty() && !read(stage.when).at(0))) {
        state_.visit++;
        return;
    }
    switch (stage.kind) {
        case Stage::run: update(call(stage.graph, nullptr, 0)); break;
        case Stage::sweep: sweep(); break;
        case Stage::epoch: learn(); break;
    }
    if (++state_.step == visit().steps) {
        state_.visit++;
        state_.step = 0;
        previous_.clear();
    }
}

double Loop::fraction() const {
    if (finished() || cost_ == 0) return 1;
    return (visit().cost_before + state_.step * visit().step_cost) / cost_;
}

Tensor Loop::read(const std::string& name) {
    if (const auto found = state_.tensors.find(name); found != state_.tensors.end()) {
        return found->second;
    }
    if (!shipped_.count(name)) shipped_.emplace(name, engine_.bundle.tensor(name));
    return shipped_.at(name);
}

Verdict Loop::verdict() {
    const double index = read("verdict").at(0);
    require(index >= 0 && index < method_.verdicts.size(), "its verdict is not one of its list");
    return method_.verdicts[static_cast<size_t>(index)];
}

void Loop::learn() {
    const Stage& stage = *visit().stage;
    const size_t size = visit().step_size, per_lap = task_.roll.count / size, step = state_.step;
    const uint32_t key = draws::key("order", {task_.seed, state_.visit, step / per_lap});
    const std::vector<int64_t> order = draws::shuffle(key, task_.roll.count);
    const auto first = order.begin() + step % per_lap * size;
    Tensors tables;
    for (size_t start = 0; start < size; start += task_.batch_size) {
        const size_t end = std::min(start + task_.batch_size, size);
        gather({{first + start, first + end}, start}, size, tables);
    }
    update(tables);
    const Batch chosen{{first, first + size}, 0};
    size_t number = 0;
    for (const std::string& graph : stage.updates) update(call(graph, &chosen, ++number));
    for (const std::string& name : stage.curves) {
        const double value = read(name).at(0);
        std::vector<double>& curve = state_.curves[name];
        if (step == 0) curve.push_back(0);
        if (!std::isfinite(value)) state_.diverged = true;
        if (!state_.diverged) curve.back() += (value - curve.back()) / (step + 1);
    }
}

void Loop::sweep() {
    const size_t start = state_.step * task_.batch_size, count = photos(*visit().stage).count;
    Batch batch{std::vector<int64_t>(std::min(task_.batch_size, count - start)), start};
    std::iota(batch.rows.begin(), batch.rows.end(), start);
    gather(batch, count, state_.tensors);
}

// Runs one batch. An output replaces its own input, adds to a scalar, or fills rows of a table.
void Loop::gather(const Batch& batch, size_t total, Tensors& tables) {
    const Stage& stage = *visit().stage;
    for (const auto& [name, values] : call(stage.graph, &batch, 0)) {
        if (engine_.reads(stage.graph, name)) {
            update({{name, values}});
            continue;
        }
        Layout whole = values;
        if (!whole.shape.empty()) whole.shape[0] = total;
        if (batch.start == 0) tables[stage.into + name] = Tensor(whole);
        Tensor table = named(tables, stage.into + name, "table");
        if (whole.shape.empty()) {
            table.add_scalar(values);
            continue;
        }
        require(whole == table && batch.start + values.shape[0] <= total,
                "a graph's output does not fit its table");
        const std::string_view bytes = values.bytes();
        std::copy(bytes.begin(), bytes.end(),
                  table.data() + batch.start * (whole.nbytes() / total));
    }
}

Tensors Loop::call(const std::string& graph, const Batch* batch, size_t number) {
    return engine_.run(graph, [&](const std::string& name) { return fetch(name, batch, number); });
}

Tensor Loop::fetch(const std::string& name, const Batch* batch, size_t number) {
    const Visit& at = visit();
    if (name == "progress") return scalar((at.round + 1.0 * state_.step / at.steps) / at.rounds);
    if (name == "step_size") return scalar(at.step_size);
    if (name == "rows" && batch) return vector_of(DType::int64, batch->rows);
    if (name == "activations" && batch) return activations(batch->rows);
    if (const auto& all = engine_.bundle.manifest.draws; all.count(name)) {
        const Draw& draw = all.at(name);
        // A sweep's draws must not depend on how it is cut into batches.
        const size_t step = at.stage->kind == Stage::epoch ? state_.step : 0;
        const uint32_t key = draws::key(name, {task_.seed, state_.visit, step, number});
        if (!draw.per_photo || !batch) return draws::uniform(key, draw.shape);
        return draws::uniform(key, draw.times(batch->rows.size()).shape,
                              batch->start * draw.count());
    }
    if (at.stage->previous_weights) {
        if (previous_.empty()) previous_ = task_.read_previous();
        if (previous_.count(name)) return previous_.at(name);
    }
    return read(name);
}

Tensor Loop::activations(const std::vector<int64_t>& rows) const {
    const Layout& layout = engine_.bundle.manifest.activation;
    Tensor batch(layout.times(rows.size()));
    char* next = batch.data();
    for (const int64_t row : rows) {
        const std::string bytes = photos(*visit().stage).read(row);
        require(bytes.size() == layout.nbytes(), "an activation is not of its size");
        next = std::copy(bytes.begin(), bytes.end(), next);
    }
    return batch;
}

void Loop::update(const Tensors& outputs) {
    for (const auto& [name, values] : outputs) {
        state_.tensors[name] = values;
        shipped_.erase(name);
    }
}

}  // namespace gap_edge
