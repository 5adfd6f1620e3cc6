// Command devices prints the properties of each GPU, or of the simulator where there is none.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"

	"github.com/braid/braid/gpu"
)

func main() {
	if err := run(gpu.Auto(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "devices:", err)
		os.Exit(1)
	}
}

func run(backend gpu.Backend, out io.Writer) error {
	p, err := gpu.Open(backend)
	if err != nil {
		return err
	}
	for _, d := range p.Devices() {
		err = errors.Join(err, describe(d, out))
	}
	return errors.Join(err, p.Close())
}

func describe(d *gpu.Device, out io.Writer) error {
	p, err1 := d.Properties()
	free, _, err2 := d.MemInfo()
	least, greatest, err3 := d.StreamPriorityRange()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	const kib, mib = 1 << 10, 1 << 20
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, d)
	fmt.Fprintf(table, "  PCI bus ID\t%s\n", p.PCIBusID)
	fmt.Fprintf(table, "  compute capability\t%d.%d\n", p.Major, p.Minor)
	fmt.Fprintf(table, "  memory\t%d MiB, of which %d free, on a %d-bit bus\n", p.TotalMemory/mib, free/mib, p.MemoryBusBits)
	fmt.Fprintf(table, "  L2 cache\t%d KiB\n", p.L2CacheBytes/kib)
	fmt.Fprintf(table, "  multiprocessors\t%d at %d MHz, with %d threads each\n", p.Multiprocessors, p.ClockKHz/1000, p.MaxThreadsPerMultiprocessor)
	fmt.Fprintf(table, "  largest block\t%d threads, %d registers, %d KiB shared\n", p.MaxThreadsPerBlock, p.RegistersPerBlock, p.SharedBytesPerBlock/kib)
	fmt.Fprintf(table, "  warp\t%d threads\n", p.WarpSize)
	fmt.Fprintf(table, "  copy engines\t%d\n", p.CopyEngines)
	fmt.Fprintf(table, "  stream priorities\t%d (most urgent) to %d\n", greatest, least)
	fmt.Fprintf(table, "  managed memory\t%v\n", p.ManagedMemory)
	fmt.Fprintf(table, "  integrated\t%v\n", p.Integrated)
	return table.Flush()
}
