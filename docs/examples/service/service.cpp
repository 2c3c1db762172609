// Serves two models from four threads, on one pool of workers.
//
//   service FIRST.so SECOND.so
//
// Both take float32[batch, 1, 8, 8]. While requests run, the first is loaded again, as after an
// update. Each request holds on to the model that it started with.
#include <cairn/runtime.h>

#include <atomic>
#include <cstdio>
#include <memory>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

template <class T> using Owned = std::unique_ptr<T, void (*)(T *)>;
using Model = std::shared_ptr<cairn_model>;

Model load(const char *path) {
  cairn_reason why;
  Model model(cairn_model_load(path, &why), cairn_model_destroy);
  if (!model) throw std::runtime_error(why.text);
  return model;
}

/// One thread's way to one model. It keeps its arena and its outputs from call to call.
class Caller {
public:
  Caller(const Model &model, cairn_pool *pool, const int32_t *stop)
      : model(model), runner(cairn_runner_create(model.get(), pool), cairn_runner_destroy),
        outputs(cairn_model_description(model.get())->output_count) {
    if (!runner) throw std::bad_alloc();
    cairn_runner_set_memory_limit(runner.get(), 8 << 20);
    cairn_runner_set_cancel(runner.get(), stop);
  }
  ~Caller() {
    for (cairn_value &output : outputs) cairn_value_release(&output);
  }

  cairn_status call(int64_t batch) {
    std::vector<float> pixels(batch * 64, 0.5F);
    cairn_value input{};
    input.tensor = {CAIRN_F32, 4, 0, 0, 0, {batch, 1, 8, 8}, {}, pixels.data()};
    return cairn_run(runner.get(), &input, 1, outputs.data(), static_cast<int>(outputs.size()));
  }
  void rest() { cairn_runner_set_arena(runner.get(), nullptr, 0); }
  const char *error() const { return cairn_runner_error(runner.get()); }

  const Model model;

private:
  Owned<cairn_runner> runner;
  std::vector<cairn_value> outputs;
};

void serve(char **paths) {
  Owned<cairn_pool> pool(cairn_pool_create(0), cairn_pool_destroy);
  Model models[] = {load(paths[0]), load(paths[1])};
  int32_t stop = 0;
  std::atomic<int> served{0};

  std::vector<std::thread> threads(4);
  for (size_t k = 0; k < threads.size(); k++) {
    threads[k] = std::thread([&, k] {
      std::unique_ptr<Caller> caller;
      for (int request = 0; request < 250; request++) {
        Model latest = std::atomic_load(&models[k % 2]);
        if (!caller || caller->model != latest)
          caller = std::make_unique<Caller>(latest, pool.get(), &stop);
        served += caller->call(1 + request % 40) == CAIRN_OK;
      }
    });
  }
  std::atomic_store(&models[0], load(paths[0]));
  for (std::thread &thread : threads) thread.join();
  std::printf("served %d requests\n", served.load());

  Caller caller(models[0], pool.get(), &stop);
  if (caller.call(100000) != CAIRN_OK) std::printf("too large: %s\n", caller.error());
  caller.rest();
  __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
  if (caller.call(1) != CAIRN_OK) std::printf("shutting down: %s\n", caller.error());
}

} // namespace

int main(int count, char **words) {
  try {
    if (count != 3) throw std::runtime_error("usage: service FIRST.so SECOND.so");
    serve(words + 1);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
