// Ends a CUDA Graph by telling the host so. The fence puts all that the graph has written ahead of the news.
extern "C" __global__ void braid_beacon(volatile unsigned* lit) {
	__threadfence_system();
	*lit = 1;
}
