# Arguments: reference, queries, threads. Prints each ID, its lineage and its bootstrap values.
arguments <- commandArgs(trailingOnly = TRUE)
RcppParallel::setThreadOptions(numThreads = as.integer(arguments[3]))
set.seed(1)
queries <- Biostrings::readDNAStringSet(arguments[2])
found <- dada2::assignTaxonomy(
  unname(as.character(queries)), arguments[1],
  minBoot = 0, outputBootstraps = TRUE, multithread = as.integer(arguments[3])
)
rows <- cbind(sub(" .*", "", names(queries)), found$tax, found$boot / 100)
write.table(rows, sep = "\t", quote = FALSE, row.names = FALSE, col.names = FALSE)
