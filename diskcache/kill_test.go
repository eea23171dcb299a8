package diskcache

const childVariable = "DISKCACHE_TEST_CHILD"

func runChild(string) {}
