// Package job runs one dump, from the operand that names a volume to the line in dumpdates. It knows nothing of flags,
// signals or terminals. Call [New] and [Job.Prepare], then [Job.Write] unless an estimate is enough, and then, whatever
// has failed, [Job.Close] and [Job.Conclude].
//
// # The order of commits
//
// These invariants keep a failure or a kill from costing an older backup:
//
//  1. Prepare changes neither the output nor dumpdates. If the dump is to be recorded, Prepare first checks that it can be.
//  2. An output that overlaps the source, or the device behind its snapshot, is refused before anything is written.
//  3. Plain files are written under hidden names. Nothing is published or recorded until the last volume has been synced
//     and closed. Other outputs are written in place, so only the rules on dumpdates apply to them.
//  4. A recorded dump locks dumpdates first and the archive's name second. Under the first lock it checks that its base is
//     still recorded. Under both it renames the archive into place, and then updates the census and dumpdates. Any other
//     dump takes only the second lock.
//  5. The older files are removed only after all of that has succeeded. After a failure they get their names back.
//  6. A damaged archive replaces no file. Without [Options.RecordDamaged] it is not recorded either, and a command that
//     receives it as a single volume is killed before the end of its input.
//  7. The cache is committed last, by Close. A fault in the cache never changes the outcome.
package job
