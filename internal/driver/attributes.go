package driver

// The CUdevice_attribute values that Braid reads.
const (
	AttrMaxThreadsPerBlock      = 1
	AttrMaxSharedPerBlock       = 8
	AttrWarpSize                = 10
	AttrMaxRegistersPerBlock    = 12
	AttrClockRate               = 13
	AttrMultiprocessors         = 16
	AttrIntegrated              = 18
	AttrPCIBus                  = 33
	AttrPCIDevice               = 34
	AttrMemoryBusWidth          = 37
	AttrL2CacheSize             = 38
	AttrMaxThreadsPerMultiproc  = 39
	AttrAsyncEngines            = 40
	AttrPCIDomain               = 50
	AttrComputeMajor            = 75
	AttrComputeMinor            = 76
	AttrManagedMemory           = 83
	AttrConcurrentManagedAccess = 89
	AttrMaxSharedPerBlockOptIn  = 97
	AttrMemoryPools             = 115
)

// The CUlimit values.
const (
	LimitStackSize          Setting = 0
	LimitPrintfFIFOSize     Setting = 1
	LimitMallocHeapSize     Setting = 2
	LimitSyncDepth          Setting = 3
	LimitPendingLaunchCount Setting = 4
	LimitL2FetchGranularity Setting = 5
	LimitPersistingL2Size   Setting = 6
)

// The CUctx_flags values.
const (
	FlagScheduleSpin     = 1
	FlagScheduleYield    = 2
	FlagScheduleBlocking = 4
	FlagMapHost          = 8
	FlagKeepLocalMemory  = 16
)
