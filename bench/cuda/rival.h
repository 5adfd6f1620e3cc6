// What baseline.cc and taskflow.cu share.
#pragma once
#include <functional>
#include <vector>

// A Job is one launch of the kernel "task".
struct Job { int id, lo, hi, ns; };

struct Jobs {
	std::vector<Job> list;
	std::vector<int> preds;
	unsigned* counts;  // on the device
	int* devicePreds;
};

using Runner = std::function<void()>;

// These return a function that runs the jobs once, in Taskflow: as a graph, and with a host task after each.
Runner taskflowGraph(const Jobs&);
Runner taskflowHops(const Jobs&, long long& hostRuns);
