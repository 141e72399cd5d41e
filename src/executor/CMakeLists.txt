bolide_module(executor
  SOURCES capacity.cpp cost_model.cpp executor.cpp guide.cpp job_queue.cpp mask_feed.cpp scheduler.cpp
          scheduler_forks.cpp scheduler_step.cpp search.cpp sequence.cpp steering.cpp step_budget.cpp
  USES bolide_cache bolide_runtime)
