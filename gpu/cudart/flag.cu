// Tells the host that a CUDA Graph has ended. The fence makes the graph's writes visible before the flag is.
extern "C" __global__ void braid_set_flag(volatile unsigned* set) {
	__threadfence_system();
	*set = 1;
}
