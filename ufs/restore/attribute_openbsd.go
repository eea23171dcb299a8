package restore

import (
	"errors"

	"github.com/warmdump/warmdump/ufs/tape"
)

func setAttribute(int, tape.Attribute) error { return errors.ErrUnsupported }
