// The benchmark in Taskflow. All is built before the clock starts, and the graph is launched straight from the caller,
// which is quicker than through an executor.
#include <memory>
#include <taskflow/cuda/cudaflow.hpp>
#include <taskflow/taskflow.hpp>

#include "kernels.cu"
#include "rival.h"

Runner taskflowGraph(const Jobs& jobs) {
	tf::cudaGraph graph;
	std::vector<tf::cudaTask> tasks;
	for (const Job& j : jobs.list) {
		tasks.push_back(graph.kernel(1, 1, 0, task, jobs.counts, (const int*)jobs.devicePreds, j.id, j.lo, j.hi, j.ns));
		for (int i = j.lo; i < j.hi; i++) tasks[jobs.preds[i]].precede(tasks.back());
	}
	auto exec = std::make_shared<tf::cudaGraphExec>(graph);
	auto stream = std::make_shared<tf::cudaStream>();
	return [=] { stream->run(*exec).synchronize(); };
}

Runner taskflowHops(const Jobs& jobs, long long& hostRuns) {
	auto executor = std::make_shared<tf::Executor>();
	auto flow = std::make_shared<tf::Taskflow>();
	auto stream = std::make_shared<tf::cudaStream>();
	std::vector<tf::Task> chain;
	for (const Job& j : jobs.list) {
		tf::cudaGraph graph;
		graph.kernel(1, 1, 0, task, jobs.counts, (const int*)jobs.devicePreds, j.id, j.lo, j.hi, j.ns);
		auto exec = std::make_shared<tf::cudaGraphExec>(graph);
		chain.push_back(flow->emplace([=] { stream->run(*exec).synchronize(); }));
		chain.push_back(flow->emplace([&hostRuns] { hostRuns++; }));
	}
	flow->linearize(chain);
	return [=] { executor->run(*flow).wait(); };
}
