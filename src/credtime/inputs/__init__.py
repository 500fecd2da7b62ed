"""From an AnnData and the arguments of a public function to checked arrays."""
