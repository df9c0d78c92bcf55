"""The usual Python recipe for 4-mer LDA. Usage: kmer_lda.py train|classify MODEL FASTA"""

import pickle
import sys
from itertools import product
from pathlib import Path

from Bio import SeqIO
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

job, model_path, fasta = sys.argv[1:]
records = list(SeqIO.parse(fasta, "fasta"))
words = ["".join(word) for word in product("acgt", repeat=4)]
counter = CountVectorizer(analyzer="char", ngram_range=(4, 4), vocabulary=words)
frequencies = normalize(counter.transform(str(record.seq) for record in records), "l1").toarray()

if job == "train":
    labels = [record.description.rpartition("class=")[2] for record in records]
    model = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(frequencies, labels)
    Path(model_path).write_bytes(pickle.dumps(model))
else:
    model = pickle.loads(Path(model_path).read_bytes())
    for record, label in zip(records, model.predict(frequencies), strict=True):
        print(record.id, label, sep="\t")
