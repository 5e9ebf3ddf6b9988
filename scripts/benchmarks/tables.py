"""The six UCI tables of the benchmarks, with the label column of each."""

LABELS = dict.fromkeys(("Ionosphere", "Sonar", "Vehicle", "Vowel"), "Class")
LABELS |= {"Satellite": "classes", "LetterRecognition": "lettr"}
