// The adaptation loop. It follows a bundle's program and holds none of the method's arithmetic.
#pragma once

#include "interpreter/engine.h"
#include "interpreter/state.h"

namespace gap_edge {

using Labels = std::vector<int64_t>;

// Each list may be empty. `labels` has one for each photo of the roll, and -1 where there is none.
State initial_state(const std::vector<double>& prior, const Labels& check_labels, bool has_previous,
                    const Labels& labels);

// What the prefix made of a set of photos.
struct Activations {
    size_t count = 0;
    std::function<std::string(size_t)> read;
};

struct Task {
    Activations roll, check;
    uint32_t seed = 0;
    size_t batch_size = 1, epochs = 1;
    std::function<Tensors()> read_previous;  // Gives the tensors of the adapted model in use.
};

// One method on one roll. `advance` it from `initial_state` until it is `finished`.
class Loop {
public:
    Loop(Engine& engine, const Method& method, Task task, State& state);

    bool finished() const { return state_.diverged || state_.visit >= visits_.size(); }
    // Does one call, one batch of a sweep or one step, or skips a stage.
    void advance();
    // The share of the work that is done.
    double fraction() const;
    Tensor read(const std::string& name);
    // Of a run that has finished and not diverged.
    Verdict verdict();

private:
    // One pass through one stage.
    struct Visit {
        const Stage* stage;
        size_t steps, step_size, round, rounds;
        double cost_before, step_cost;
    };
    struct Batch {
        std::vector<int64_t> rows;
        size_t start;
    };

    void learn();
    void sweep();
    void gather(const Batch& batch, size_t total, Tensors& tables);
    Tensors call(const std::string& graph, const Batch* batch, size_t number);
    Tensor fetch(const std::string& name, const Batch* batch, size_t number);
    Tensor activations(const std::vector<int64_t>& rows) const;
    void update(const Tensors& outputs);
    const Visit& visit() const { return visits_[state_.visit]; }
    const Activations& photos(const Stage& stage) const {
        return stage.over_check ? task_.check : task_.roll;
    }

    Engine& engine_;
    const Method& method_;
    Task task_;
    State& state_;
    std::vector<Visit> visits_;
    double cost_ = 0;
    Tensors shipped_, previous_;
};

}  // namespace gap_edge
