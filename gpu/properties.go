package gpu

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/braid/braid/internal/driver"
)

// Properties describe a device's hardware. [Device.Attribute] gives the rest.
type Properties struct {
	Name         string
	PCIBusID     string
	Major, Minor int   // the compute capability
	TotalMemory  int64 // in bytes

	Multiprocessors             int
	MaxThreadsPerMultiprocessor int
	MaxThreadsPerBlock          int
	WarpSize                    int
	RegistersPerBlock           int
	SharedBytesPerBlock         int // the most that a launch may ask for
	L2CacheBytes                int
	MemoryBusBits               int
	ClockKHz                    int
	CopyEngines                 int

	Integrated    bool // it shares the host's memory
	ManagedMemory bool
}

// Attribute is a CUdevice_attribute of cuda.h, or the cudaDeviceAttr of the same number.
type Attribute int

// Attribute returns one of the device's attributes. The driver is asked only once for each.
func (d *Device) Attribute(a Attribute) (int, error) { return d.core().Attribute(int(a)) }

// Properties returns the device's properties, built from its attributes.
func (d *Device) Properties() (Properties, error) {
	busID, err := d.PCIBusID()
	if err != nil {
		return Properties{}, err
	}
	get := func(a Attribute) (v int) {
		if err == nil {
			v, err = d.Attribute(a)
		}
		return v
	}
	identity := d.core().Identity()
	p := Properties{
		Name: identity.Name, PCIBusID: busID, TotalMemory: identity.Memory,
		Major: get(driver.AttrComputeMajor), Minor: get(driver.AttrComputeMinor),
		Multiprocessors:             get(driver.AttrMultiprocessors),
		MaxThreadsPerMultiprocessor: get(driver.AttrMaxThreadsPerMultiproc),
		MaxThreadsPerBlock:          get(driver.AttrMaxThreadsPerBlock),
		WarpSize:                    get(driver.AttrWarpSize),
		RegistersPerBlock:           get(driver.AttrMaxRegistersPerBlock),
		SharedBytesPerBlock:         get(driver.AttrMaxSharedPerBlockOptIn),
		L2CacheBytes:                get(driver.AttrL2CacheSize),
		MemoryBusBits:               get(driver.AttrMemoryBusWidth),
		ClockKHz:                    get(driver.AttrClockRate),
		CopyEngines:                 get(driver.AttrAsyncEngines),
		Integrated:                  get(driver.AttrIntegrated) != 0,
		ManagedMemory:               get(driver.AttrManagedMemory) != 0,
	}
	if err != nil {
		return Properties{}, err
	}
	return p, nil
}

// PCIBusID returns the device's address on the PCI bus, such as "0000:1a:00.0".
func (d *Device) PCIBusID() (string, error) {
	var parts [3]uint64
	for i, a := range []Attribute{driver.AttrPCIDomain, driver.AttrPCIBus, driver.AttrPCIDevice} {
		v, err := d.Attribute(a)
		if err != nil {
			return "", err
		}
		parts[i] = uint64(v)
	}
	return formatBusID(parts[0], parts[1], parts[2], 0), nil
}

func formatBusID(domain, bus, device, function uint64) string {
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

var busIDPattern = regexp.MustCompile(`(?i)^(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})(?:\.([0-7]))?$`)

func canonicalBusID(id string) (string, error) {
	match := busIDPattern.FindStringSubmatch(id)
	if match == nil {
		return "", fmt.Errorf("%.40q is not a PCI bus ID: they look like 0000:1a:00.0", id)
	}
	var parts [4]uint64
	for i := range parts {
		parts[i], _ = strconv.ParseUint(match[i+1], 16, 32) // a part that is left out is zero
	}
	return formatBusID(parts[0], parts[1], parts[2], parts[3]), nil
}

// DeviceByPCIBusID finds a device by its address. The address may be in either letter case, and its domain
// short, long as nvidia-smi prints it, or left out.
func (p *Platform) DeviceByPCIBusID(id string) (*Device, error) {
	want, err := canonicalBusID(id)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, d := range p.Devices() {
		got, err := d.PCIBusID()
		if err != nil {
			return nil, err
		}
		if got == want {
			return d, nil
		}
		all = append(all, got)
	}
	return nil, fmt.Errorf("there is no device at %s: the devices are at %s", want, strings.Join(all, ", "))
}

// Choose returns the device that comes closest to the fields of want that are not zero. A number is met by
// any that is at least as large, and Name by any name that contains it. The device that misses the fewest
// wins, then the one that misses by the least, then the lowest ID.
func (p *Platform) Choose(want Properties) (*Device, error) {
	if want.PCIBusID != "" {
		var err error
		if want.PCIBusID, err = canonicalBusID(want.PCIBusID); err != nil {
			return nil, err
		}
	}
	var best *Device
	var errs error
	least := math.Inf(1)
	for _, d := range p.Devices() {
		have, err := d.Properties()
		errs = errors.Join(errs, err)
		if miss := shortfall(have, want); err == nil && miss < least {
			best, least = d, miss
		}
	}
	if best == nil {
		return nil, errs
	}
	return best, nil
}

// shortfall counts the wishes that have misses, plus a fraction below one for how far it misses them.
func shortfall(have, want Properties) float64 {
	var miss float64
	h, w := have.figures(), want.figures()
	for i := range w {
		if h[i] < w[i] {
			miss += 1 + (1-h[i]/w[i])/float64(len(w)+1)
		}
	}
	for _, met := range []bool{
		strings.Contains(strings.ToLower(have.Name), strings.ToLower(want.Name)),
		want.PCIBusID == "" || want.PCIBusID == have.PCIBusID,
		have.Integrated || !want.Integrated,
		have.ManagedMemory || !want.ManagedMemory,
	} {
		if !met {
			miss++
		}
	}
	return miss
}

func (p Properties) figures() []float64 {
	figures := []float64{float64(p.TotalMemory)}
	for _, v := range []int{
		10*p.Major + p.Minor, p.Multiprocessors, p.MaxThreadsPerMultiprocessor, p.MaxThreadsPerBlock, p.WarpSize,
		p.RegistersPerBlock, p.SharedBytesPerBlock, p.L2CacheBytes, p.MemoryBusBits, p.ClockKHz, p.CopyEngines,
	} {
		figures = append(figures, float64(v))
	}
	return figures
}
