package diskcache

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestUnreadBudgetIsNotTakenForTheDefault(t *testing.T) {
	r := newRig(t, 2*DefaultBudget)
	r.open()
	r.options.Budget = 0
	d := r.open()
	// While a file is leased, opening it fails with EWOULDBLOCK.
	if _, err := unix.FcntlInt(r.lock(r.path+"/"+budgetFile, unix.LOCK_SH).Fd(), unix.F_SETLEASE, unix.F_WRLCK); err != nil {
		t.Skip("this file system has no leases:", err)
	}
	if list, err := d.List(); err == nil {
		t.Errorf("the budget is taken to be %d", list.Budget)
	}
}
