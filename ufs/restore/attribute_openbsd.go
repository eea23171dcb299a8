package restore

import (
	"errors"

	"warmdump/ufs/tape"
)

func setAttribute(int, tape.Attribute) error { return errors.ErrUnsupported }
