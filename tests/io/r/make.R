# Writes the R files of this folder. Run it here once with SeuratObject 4 and SingleCellExperiment, and once with
# SeuratObject 5. Every value follows from a formula, which the tests repeat.
suppressMessages(library(SeuratObject))
counts <- outer(1:6, 1:8, function(gene, cell) (gene * cell) %% 5)
dimnames(counts) <- list(paste0("G", 1:6), paste0("c", 1:8))
sparse <- as(counts, "CsparseMatrix")
about <- data.frame(
  stage = factor(rep(c("late", "early", "mid", NA), 2), c("early", "mid", "late", "never")),
  grade = factor(rep(c("low", "high"), 4), c("low", "high"), ordered = TRUE),
  donor = rep(c("Zo\u00eb", iconv("Ren\u00e9", "UTF-8", "latin1")), 4),
  day = c(1:7, NA), percent.mt = (1:8) / 10, kept = c(NA, rep(TRUE, 7)), taken = as.Date("2020-01-31") + 0:7,
  well = as.character(c(NA, 2:8)), row.names = colnames(counts)
)
pca <- matrix((1:16) / 4, 8, dimnames = list(colnames(counts), c("PC_1", "PC_2")))
finish <- function(object) {
  object[["pca"]] <- CreateDimReducObject(pca, key = "PC_", assay = "RNA")
  object[["ADT"]] <- CreateAssayObject(sparse[1:2, ] + 1)
  DefaultAssay(object) <- "ADT"
  Idents(object) <- "grade"
  # Real objects carry compiled functions and raw bytes, and none of it may be run.
  code <- parse(text = "function(x, f = function(y) { y + 1 }) { for (i in x) stop('run', f(i)) }", keep.source = TRUE)
  assign("wd", "", attr(code, "srcfile"))
  object@misc <- list(as.raw(1:3), compiler::cmpfun(eval(code[[1]], .BaseNamespaceEnv)), rlang::new_weakref(new.env()))
  object
}

if (packageVersion("SeuratObject") < "5") {
  object <- finish(CreateSeuratObject(sparse, meta.data = about))
  object <- SetAssayData(object, "data", log1p(sparse), assay = "RNA")
  saveRDS(object, "seurat4.rds")
  note <- "beside it"
  save(note, object, file = "seurat4.rda", compress = "xz")
  suppressMessages(library(SingleCellExperiment))
  experiment <- SingleCellExperiment(
    list(logcounts = log1p(counts), counts = as(sparse, "TsparseMatrix")),
    colData = about, rowData = DataFrame(length = Rle(c(10, 20), c(2, 4))), reducedDims = list(PCA = pca)
  )
  saveRDS(experiment, "experiment.rds", compress = "bzip2", version = 2)
  saveRDS(sparse, "matrix.rds", ascii = TRUE)
  saveRDS(counts, "dense.rds")
  saveRDS(t(counts), "dense_by_cell.rds")
  saveRDS(as(sparse, "TsparseMatrix"), "triplets.rds")
  saveRDS(as(unname(counts), "CsparseMatrix"), "unnamed.rds")
  saveRDS(about, "data_frame.rds", compress = FALSE)
} else {
  object <- finish(CreateSeuratObject(sparse, meta.data = about))
  saveRDS(object, "seurat5.rds")
  object[["RNA"]] <- split(object[["RNA"]], object$donor)
  saveRDS(object, "seurat5_split.rds")
  halves <- list(CreateSeuratObject(sparse[1:4, 1:3]), CreateSeuratObject(sparse[6:2, 4:8]))
  saveRDS(merge(halves[[1]], halves[[2]]), "seurat5_merged.rds")
}
