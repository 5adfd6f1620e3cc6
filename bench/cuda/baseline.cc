// The hand-written side of the benchmark. It uses the driver API, which is the cheapest way to launch, makes
// everything before the clock starts, records only the events that another stream needs, and spins on the last.
//
// It loads the cubin named by its argument, and answers each command on its input with one line:
//   shape N, and for each task LANE K PRED...     ->  "ok"
//   streams RUNS, graph RUNS                      ->  the nanoseconds of each run
//   check                                         ->  "ok" if every task ran in order, once a run
//   replay RUNS                                   ->  the nanoseconds for that many runs, of 64 copies of the shape
//   duplex ITEMS                                  ->  the nanoseconds to copy that many times 16 MiB in, and out, at once
//   wait NS ->  the CPU nanoseconds spent waiting for a kernel that long
//   idle NS                                       ->  the CPU nanoseconds spent while sleeping that long
#include <cuda.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

static void check(CUresult result, const char* call) {
	if (result == CUDA_SUCCESS) return;
	const char* name = "?";
	cuGetErrorName(result, &name);
	std::fprintf(stderr, "baseline: %s: %s\n", call, name);
	std::exit(1);
}
#define CU(call) check(call, #call)

static CUfunction taskKernel, spinKernel;

static void spinOn(CUevent e) {
	CUresult result;
	while ((result = cuEventQuery(e)) == CUDA_ERROR_NOT_READY) {}
	check(result, "cuEventQuery");
}

struct Task {
	int id, lo, hi, lane;
	std::vector<CUevent> waits;
	CUevent event = nullptr;
	void* args[5];
};

class Shape {
public:
	explicit Shape(std::istream& in) {
		int n;
		in >> n;
		tasks.resize(n);
		for (int id = 0; id < n; id++) {
			Task& t = tasks[id];
			int count;
			in >> t.lane >> count;
			t.id = id, t.lo = preds.size(), t.hi = t.lo + count;
			preds.resize(t.hi);
			for (int i = t.lo; i < t.hi; i++) in >> preds[i];
			t.args[0] = &counts, t.args[1] = &devicePreds, t.args[2] = &t.id, t.args[3] = &t.lo, t.args[4] = &t.hi;
		}
		CU(cuMemAlloc(&counts, (n + 1) * sizeof(unsigned)));
		CU(cuMemsetD32(counts, 0, n + 1));
		CU(cuMemAlloc(&devicePreds, (preds.size() + 1) * sizeof(int)));
		CU(cuMemcpyHtoD(devicePreds, preds.data(), preds.size() * sizeof(int)));
		layOnStreams();
		buildGraph();
		CU(cuCtxSynchronize());
	}

	~Shape() {
		for (CUevent e : events) CU(cuEventDestroy(e));
		for (CUstream s : streams) CU(cuStreamDestroy(s));
		CU(cuGraphExecDestroy(graph));
		CU(cuMemFree(counts));
		CU(cuMemFree(devicePreds));
	}

	void runOnStreams() {
		for (Task& t : tasks) {
			CUstream s = streams[t.lane];
			for (CUevent e : t.waits) CU(cuStreamWaitEvent(s, e, 0));
			CU(cuLaunchKernel(taskKernel, 1, 1, 1, 1, 1, 1, 0, s, t.args, nullptr));
			if (t.event) CU(cuEventRecord(t.event, s));
		}
		for (CUevent e : ends) spinOn(e);
		runs++;
	}

	void launchGraph() {
		CU(cuGraphLaunch(graph, streams[0]));
		runs++;
	}

	void runAsGraph() {
		launchGraph();
		CU(cuEventRecord(ends[0], streams[0]));
		spinOn(ends[0]);
	}

	bool ranInOrder() {
		std::vector<unsigned> host(tasks.size() + 1);
		CU(cuMemcpyDtoH(host.data(), counts, host.size() * sizeof(unsigned)));
		return host[0] == 0 && std::all_of(host.begin() + 1, host.end(), [&](unsigned c) { return c == runs; });
	}

private:
	CUevent eventOf(Task& t) {
		if (!t.event) {
			CU(cuEventCreate(&t.event, CU_EVENT_DISABLE_TIMING));
			events.push_back(t.event);
		}
		return t.event;
	}

	void layOnStreams() {
		std::vector<int> last;
		for (Task& t : tasks) {
			last.resize(std::max<int>(last.size(), t.lane + 1));
			last[t.lane] = t.id;
			for (int i = t.lo; i < t.hi; i++) {
				if (tasks[preds[i]].lane != t.lane) t.waits.push_back(eventOf(tasks[preds[i]]));
			}
		}
		streams.resize(last.size());
		for (CUstream& s : streams) CU(cuStreamCreate(&s, CU_STREAM_NON_BLOCKING));
		for (int id : last) ends.push_back(eventOf(tasks[id]));
	}

	void buildGraph() {
		CUgraph g;
		CU(cuGraphCreate(&g, 0));
		std::vector<CUgraphNode> nodes(tasks.size()), after;
		for (Task& t : tasks) {
			after.clear();
			for (int i = t.lo; i < t.hi; i++) after.push_back(nodes[preds[i]]);
			CUDA_KERNEL_NODE_PARAMS p = {};
			p.func = taskKernel;
			p.gridDimX = p.gridDimY = p.gridDimZ = p.blockDimX = p.blockDimY = p.blockDimZ = 1;
			p.kernelParams = t.args;
			CU(cuGraphAddKernelNode(&nodes[t.id], g, after.data(), after.size(), &p));
		}
		CU(cuGraphInstantiateWithFlags(&graph, g, 0));
		CU(cuGraphUpload(graph, streams[0]));
		CU(cuGraphDestroy(g));
	}

	std::vector<Task> tasks;
	std::vector<int> preds;
	std::vector<CUstream> streams;
	std::vector<CUevent> events, ends;
	CUgraphExec graph;
	CUdeviceptr counts, devicePreds;
	unsigned runs = 0;
};

template <class F> static void timeRuns(int runs, F run) {
	std::vector<long long> ns(runs);
	for (long long& t : ns) {
		auto start = std::chrono::steady_clock::now();
		run();
		t = std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
	}
	for (long long t : ns) std::cout << t << ' ';
}

// replayMany is as fast as launching gets: it learns of no run's end but the last.
static void replayMany(const std::string& text, int runs) {
	std::vector<std::unique_ptr<Shape>> copies(64);
	for (auto& copy : copies) {
		std::istringstream in(text);
		copy = std::make_unique<Shape>(in);
		copy->runAsGraph();
	}
	timeRuns(1, [&] {
		for (int i = 0; i < runs; i++) copies[i % copies.size()]->launchGraph();
		CU(cuCtxSynchronize());
	});
	for (auto& copy : copies) check(copy->ranInOrder() ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN, "checking the counts");
}

// copyBothWays ends when the slower direction does.
static void copyBothWays(int items) {
	const size_t bytes = 16 << 20;
	char* host;
	CUdeviceptr device;
	CUstream in, out;
	CU(cuMemHostAlloc((void**)&host, 2 * bytes, 0));
	CU(cuMemAlloc(&device, 2 * bytes));
	CU(cuStreamCreate(&in, CU_STREAM_NON_BLOCKING));
	CU(cuStreamCreate(&out, CU_STREAM_NON_BLOCKING));
	auto copy = [&](int times) {
		for (int i = 0; i < times; i++) {
			CU(cuMemcpyHtoDAsync(device, host, bytes, in));
			CU(cuMemcpyDtoHAsync(host + bytes, device + bytes, bytes, out));
		}
		CU(cuCtxSynchronize());
	};
	copy(4);
	timeRuns(1, [&] { copy(items); });
	CU(cuStreamDestroy(in));
	CU(cuStreamDestroy(out));
	CU(cuMemFree(device));
	CU(cuMemFreeHost(host));
}

static long long cpuNanoseconds() {
	rusage u;
	getrusage(RUSAGE_SELF, &u);
	return (u.ru_utime.tv_sec + u.ru_stime.tv_sec) * 1000000000LL + (u.ru_utime.tv_usec + u.ru_stime.tv_usec) * 1000LL;
}

// An event that sleeps is how C++ waits for a long kernel without burning a core.
static long long waitCost(long long ns) {
	CUevent e;
	CU(cuEventCreate(&e, CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC));
	void* args[] = {&ns};
	long long before = cpuNanoseconds();
	CU(cuLaunchKernel(spinKernel, 1, 1, 1, 1, 1, 1, 0, nullptr, args, nullptr));
	CU(cuEventRecord(e, nullptr));
	CU(cuEventSynchronize(e));
	long long cost = cpuNanoseconds() - before;
	CU(cuEventDestroy(e));
	return cost;
}

int main(int argc, char** argv) {
	if (argc != 2) return 2;
	CUdevice device;
	CUcontext context;
	CUmodule module;
	CU(cuInit(0));
	CU(cuDeviceGet(&device, 0));
	CU(cuDevicePrimaryCtxRetain(&context, device));
	CU(cuCtxSetCurrent(context));
	CU(cuModuleLoad(&module, argv[1]));
	CU(cuModuleGetFunction(&taskKernel, module, "task"));
	CU(cuModuleGetFunction(&spinKernel, module, "spin"));

	std::string text;
	std::unique_ptr<Shape> shape;
	for (std::string command; std::cin >> command; std::cout << std::endl) {
		long long n = 0;
		if (command == "shape") {
			std::getline(std::cin, text);
			std::istringstream in(text);
			shape = std::make_unique<Shape>(in);
			std::cout << "ok";
		} else if (command == "check") {
			std::cout << (shape->ranInOrder() ? "ok" : "wrong");
		} else if (command == "streams" && std::cin >> n) {
			timeRuns(n, [&] { shape->runOnStreams(); });
		} else if (command == "graph" && std::cin >> n) {
			timeRuns(n, [&] { shape->runAsGraph(); });
		} else if (command == "replay" && std::cin >> n) {
			replayMany(text, n);
		} else if (command == "duplex" && std::cin >> n) {
			copyBothWays(n);
		} else if (command == "wait" && std::cin >> n) {
			std::cout << waitCost(n);
		} else if (command == "idle" && std::cin >> n) {
			long long before = cpuNanoseconds();
			std::this_thread::sleep_for(std::chrono::nanoseconds(n));
			std::cout << cpuNanoseconds() - before;
		} else {
			return 2;
		}
	}
}
